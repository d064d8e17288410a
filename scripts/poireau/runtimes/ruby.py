"""Ruby."""

from typing import ClassVar

from poireau.runtimes.base import Runtime
from poireau.target.components import Plumbing
from poireau.target.elf import Elf


class Ruby(Runtime):
    name = language = "ruby"
    files = r"(?:lib)?ruby[-\d.]*(?:\.so[\d.]*)?"
    script_suffixes = "rb"
    plumbing = Plumbing(wrappers=r"(?:ruby|objspace)_x")
    settings: ClassVar = {"RUBYOPT": "-r{}"}
    option_lists = ("RUBYOPT",)
    helper = "libpoireau_ruby.so"
    remark = (
        "this gives Ruby's lines for what it gets from malloc; its object slots are not seen. "
        "Ruby will not start if the extension's file is missing."
    )
    gain = "Ruby's methods and lines"
    proofs = (r"libpoireau_ruby\.so",)
    teardown = r"ruby_cleanup|rb_ec_cleanup|ruby_vm_destruct|rb_(?:gc|objspace)_call_finalizer\w*"
    language_number = 3
    mapped_pool = "Ruby's pages of objects, or its fibers' stacks"
    package_files, standard_files = r"/gems/", r"/lib(?:64)?/ruby/|^<internal:"

    def is_in(self, elf: Elf) -> bool:
        """The `ruby` program only calls libruby, but it is no extension either."""
        return elf.mentions("ruby_run_node")
