"""The CDK app. With the context `stack` it is a workflow's temporary stack; without, the lasting one."""

from aws_cdk import App, Stack

from infrastructure.access import AccessStack
from infrastructure.bookshop import BookshopStack
from infrastructure.settings import Settings, is_unified, required


def build(app: App) -> Stack:
    if name := app.node.try_get_context("stack"):
        return BookshopStack(
            app, name, image=required(app, "image"), model=required(app, "model"), unified=is_unified(app)
        )
    return AccessStack(app, Settings.of(app))


if __name__ == "__main__":
    app = App()
    build(app)
    app.synth()
