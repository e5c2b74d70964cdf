"""What calls a notebook: settings, inputs, planning, papermill, the manifest and the report."""
