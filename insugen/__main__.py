from insugen.cli import main

main(prog_name="insugen")
