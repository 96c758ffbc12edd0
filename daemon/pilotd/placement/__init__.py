"""Where a run's processes run. Nothing above this folder starts one, or reads its files, itself."""
