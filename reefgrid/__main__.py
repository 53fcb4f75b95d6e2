from reefgrid.cli import command

command()
