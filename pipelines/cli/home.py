"""The commands that work on a home."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from quaysight.ml.common.errors import QuaysightError
from quaysight.ml.common.storage.home import HOME_VARIABLE, Home
from quaysight.pipelines.cli.options import HomeOption, TaskName
from quaysight.pipelines.cli.terminal import log_message, print_table

app = typer.Typer()


@app.command("demo", epilog="Example: quaysight demo --home ~/quaysight-demo")
def run_demo_command(
    home: HomeOption = None,
    visits: Annotated[int, typer.Option(min=1, max=100, help="Ship visits to render.")] = 5,
    steps: Annotated[int, typer.Option(min=1, help="Training steps for each task.")] = 200,
) -> None:
    """Render a small harbour, and materialize the whole graph."""
    from quaysight.pipelines.cli.demo import run_demo

    run_demo(Home.from_path(home), visits, steps, log_message)


@app.command("up", epilog="Example: quaysight up --home ~/quaysight-demo")
def start_servers(
    home: HomeOption = None,
    dagster_port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    mlflow_port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    review_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Default: 8050, or any free one.")] = None,
) -> None:
    """Start Dagster, MLflow and the review page, on loopback."""
    from quaysight.pipelines.deploy.servers import serve_home

    serve_home(Home.from_path(home), dagster_port, mlflow_port, review_port, log_message)


@app.command("worker", epilog="Example: quaysight worker training --home /mnt/quaysight")
def start_worker(queue: Annotated[Literal["reading", "training"], typer.Argument()], home: HomeOption = None) -> None:
    """Take runs from one queue, on one of several machines."""
    from quaysight.pipelines.automation import cluster
    from quaysight.pipelines.deploy.instance import prepare_home

    if not cluster.build_dagster_settings():
        raise QuaysightError(f"a worker needs a broker; set {cluster.BROKER_VARIABLE} to a Redis URL")
    resolved_home = Home.from_path(home).require_existing()
    os.environ.update({HOME_VARIABLE: str(resolved_home.root), "DAGSTER_HOME": str(prepare_home(resolved_home))})
    cluster.run_worker(queue)


@app.command("models", epilog="Example: quaysight models draft")
def list_models(task: Annotated[TaskName | None, typer.Argument()] = None, home: HomeOption = None) -> None:
    """List the home's models, and why each was promoted or not."""
    from quaysight.pipelines.models import models

    rows = []
    for model in models(task, home=home):
        champion, registered_at = "yes" * model.is_champion, f"{model.registered_at:%Y-%m-%d %H:%M}"
        rows.append([model.line, str(model.number), model.model_version, champion, registered_at, model.verdict])
    print_table(["line", "number", "model_version", "champion", "registered_utc", "verdict"], rows)


@app.command("rollback", epilog="Example: quaysight rollback draft")
def roll_back_champion(
    task: Annotated[TaskName, typer.Argument()],
    version: Annotated[
        str | None, typer.Argument(help="A name or number from `models`, or `shipped`. Default: the champion before.")
    ] = None,
    home: HomeOption = None,
) -> None:
    """Make an earlier model the champion again."""
    from quaysight.pipelines.models import rollback

    log_message(f"The {task} champion is now {rollback(task, version, home=home)}")


@app.command("lineage", epilog="Example: quaysight lineage MV-Aurora/fwd_port.jpg")
def show_lineage(
    key: Annotated[str, typer.Argument(metavar="SOURCE", help="A row's source or its end, or the start of its hash.")],
    table: Annotated[str | None, typer.Option(metavar="NAME", help="Default: the tables of results.")] = None,
    home: HomeOption = None,
) -> None:
    """Show the input, model, run, data and code behind stored rows."""
    from quaysight.pipelines.tables import lineage

    for entry in lineage(key, table=table, home=home):
        print_table(None, [[name, "" if value is None else str(value)] for name, value in entry.items()])
        log_message("")


@app.command("pretrain", epilog="Example: quaysight pretrain ships --steps 2000 --tiles 4000")
def pretrain_model(
    task: Annotated[TaskName, typer.Argument()] = "draft",
    home: HomeOption = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps.")] = None,
    tiles: Annotated[int | None, typer.Option(min=20, help="Tiles, or for ships frames, to render.")] = None,
    seed: Annotated[int | None, typer.Option(min=0)] = None,
    refine: Annotated[Path | None, typer.Option(metavar="DIR", help="A model directory to train further.")] = None,
    textures: Annotated[Path | None, typer.Option(metavar="DIR", help="Real photos to texture draft scenes.")] = None,
) -> None:
    """Train a model on rendered scenes alone."""
    from quaysight.pipelines.cli.pretrain import run_pretraining

    directory = run_pretraining(Home.from_path(home), task, steps, tiles, seed, refine, log_message, textures)
    log_message(f"The model is in {directory}")
