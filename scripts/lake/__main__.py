from lake.cli import main

main(prog_name="lake")
