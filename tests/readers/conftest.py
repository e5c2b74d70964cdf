import io
import zipfile

import pytest


@pytest.fixture
def save(tmp_path):
    """Write text, bytes, or a zip of `{name: content}` into the test's folder."""

    def write(name, content):
        if isinstance(content, dict):
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
                for member, data in content.items():
                    archive.writestr(member, data)
            content = packed.getvalue()
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
