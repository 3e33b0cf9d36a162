from lakeprep.cli import main

main()
