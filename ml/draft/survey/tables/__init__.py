"""Reading hydrostatic tables from text files and workbooks."""
