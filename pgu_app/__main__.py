from pgu_app.cli import app

app(prog_name="pgu")
