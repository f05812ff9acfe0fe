"""A formula on some rows: its columns, its response, passes over it, and splits of it."""
