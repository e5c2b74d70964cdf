"""Every file that the study can download, with its sources in the order they are tried."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    url: str
    size: int  # Bytes: exact beside a checksum, otherwise an upper estimate.
    checksum: str = ""  # "algorithm:digest"
    post: str = ""  # A JSON body, for an address that takes no GET.
    members: tuple[str, ...] = ()  # What to take from a zip. Several are GLUE's splits, which are joined.
    unpacked: int = 0  # Bytes, about, of what is taken out, where a zip may arrive.


@dataclass(frozen=True)
class File:
    name: str
    sources: tuple[Source, ...]
    by_hand: str
    aliases: tuple[str, ...] = ()  # What a download by hand may be called.
    header: str = ""  # With `rows`, stands in for a checksum where none is published.
    rows: int = 0

    @property
    def size(self) -> int:
        return self.sources[0].size


def _stacksample(name: str, size: int, header: str, rows: int) -> File:
    # The requests that kagglehub 1.0 and its older releases send. It is not used itself: its request has
    # no timeout, and it cannot tell whether a file is within reach without downloading it.
    post = (
        '{"ownerSlug": "stackoverflow", "datasetSlug": "stacksample", '
        f'"fileName": "{name}", "datasetVersionNumber": 2}}'
    )
    older = "https://www.kaggle.com/api/v1/datasets/download/stackoverflow/stacksample"
    sources = (
        Source(
            "https://api.kaggle.com/v1/datasets.DatasetApiService/DownloadDataset",
            size,
            post=post,
            unpacked=size,
        ),
        Source(f"{older}?dataset_version_number=2&file_name={name}", size, unpacked=size),
    )
    by_hand = f"download {name} from https://www.kaggle.com/datasets/stackoverflow/stacksample"
    return File(name, sources, by_hand, header=header, rows=rows)


def _pairs() -> File:
    quora = Source(
        "https://qim.fs.quoracdn.net/quora_duplicate_questions.tsv",
        58_176_133,
        "sha256:b3350dbb1d98db1f5abca85d736ba514bf4da253fae53939303d79fe921ec7c8",
    )
    glue = Source(
        "https://dl.fbaipublicfiles.com/glue/data/QQP-clean.zip",
        41_696_084,
        "sha256:40e7c862c04eb26ee04b67fd900e76c45c6ba8e6d8fab4f8f1f8072a1a3fbae0",
        members=("QQP/train.tsv", "QQP/dev.tsv"),
        unpacked=quora.size,
    )
    return File(
        "quora_duplicate_questions.tsv",
        (quora, glue),
        f"download {quora.url} (or take train.tsv out of {glue.url})",
        aliases=("QQP/train.tsv", "train.tsv"),
    )


def _glove(dimension: int, size: int, md5: str) -> File:
    name, release = f"glove.6B.{dimension}d.txt", f"glove-wiki-gigaword-{dimension}"
    gensim = Source(
        f"https://github.com/RaRe-Technologies/gensim-data/releases/download/{release}/{release}.gz",
        size,
        f"md5:{md5}",
    )
    # This revision, size and checksum are second-hand: they do not come from the publisher.
    stanford = Source(
        "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip",
        862_182_753,
        "sha256:6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
        members=(name,),
        unpacked=dimension * 3_500_000,
    )
    return File(
        name,
        (gensim, stanford),
        f"download {gensim.url} (or take {name} out of {stanford.url})",
        aliases=(release, f"{release}.txt", f"glove.6B/{name}"),
    )


def _banking(split: str, size: int, sha256: str) -> File:
    folder = "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b/banking_data"
    source = Source(f"https://raw.githubusercontent.com/{folder}/{split}.csv", size, f"sha256:{sha256}")
    name = f"banking77-{split}.csv"
    return File(name, (source,), f"download {source.url} as {name}", aliases=(f"banking77/{split}.csv",))


FILES = {
    "questions": _stacksample(
        "Questions.csv", 1_930_000_000, "Id,OwnerUserId,CreationDate,ClosedDate,Score,Title,Body", 1_264_216
    ),
    "tags": _stacksample("Tags.csv", 70_000_000, "Id,Tag", 3_750_994),
    "pairs": _pairs(),
    "glove-50": _glove(50, 69_182_535, "c289bc5d7f2f02c6dc9f2f9b67641813"),
    "glove-100": _glove(100, 134_300_434, "40ec481866001177b8cd4cb0df92924f"),
    "glove-200": _glove(200, 264_336_934, "59652db361b7a87ee73834a6c391dfc1"),
    "glove-300": _glove(300, 394_362_229, "29e9329ac2241937d55b852e8284e89b"),
    "banking77-train": _banking(
        "train", 839_073, "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b"
    ),
    "banking77-test": _banking(
        "test", 239_961, "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d"
    ),
}
