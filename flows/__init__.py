"""When and in what order. The only code that imports Prefect."""
