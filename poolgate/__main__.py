from poolgate.cli import main

main(prog_name="poolgate")
