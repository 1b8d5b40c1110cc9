"""`opdock explain`."""

import click

from opdock.cli.drawing import as_dot
from opdock.cli.feeds import Feed, InputOptions
from opdock.cli.options import ModelOptions, json_option, with_inputs, with_model
from opdock.cli.output import print_json
from opdock.runtime.plan import Plan

_EXAMPLES = """\b
Examples:
  opdock explain model.tflite --backends opencl,neon,cpu
  opdock explain model.onnx --shape 1,3,320,320 --json
  opdock explain model.onnx --random sr=16000
  opdock explain model.tflite --backends acme,cpu --dot | dot -Tsvg > plan.svg
"""


@click.command(epilog=_EXAMPLES)
@with_model
@with_inputs
@json_option
@click.option("--dot", "as_drawing", is_flag=True, help="Print a Graphviz drawing.")
def explain(
    model_options: ModelOptions, input_options: InputOptions, as_json: bool, as_drawing: bool
) -> None:
    """Show where each node runs, and why.

    Given inputs or --random, the model runs first, so that the plan covers the parts that depend
    on values: branches, loops and computed shapes.
    """
    if as_json and as_drawing:
        raise click.UsageError("give --json or --dot, not both")
    plan = _plan(model_options, input_options)
    if as_json:
        print_json(plan.to_dict())
    else:
        click.echo(as_dot(plan) if as_drawing else str(plan))


def _plan(model_options: ModelOptions, input_options: InputOptions) -> Plan:
    with model_options.load() as model:
        feed = Feed(model, input_options)
        with feed.suggesting_shapes():
            if input_options.arguments or input_options.random:
                model.run(feed.arrays())
            elif input_options.shapes:
                model.plan_for(feed.shapes.values())
            return model.latest_plan()
