"""A module is its text."""


class Context:
    def is_registered_operation(self, name):
        return True


class Module:
    def __init__(self, text):
        self.text, self.operation, self.context = text, self, Context()

    @staticmethod
    def parse(asm, context=None):
        return Module(asm)

    def get_asm(self, **_):
        return self.text

    def __str__(self):
        return self.text
