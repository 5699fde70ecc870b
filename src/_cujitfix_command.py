"""The entry points. They lie outside the package, which sees this module and does not activate."""


def main() -> int:
    from cujitfix.cli import main

    return main()


def pyinstaller_hooks() -> list[str]:
    import os

    return [os.path.join(os.path.dirname(os.path.abspath(__file__)), "cujitfix", "_pyinstaller")]
