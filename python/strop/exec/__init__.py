"""`strop exec`: strop behind every Triton launch of an unchanged program."""
