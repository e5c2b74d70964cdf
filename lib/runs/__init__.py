"""What calls a notebook: planning, execution, the manifest, the report, publishing and exports."""
