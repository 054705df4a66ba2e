"""Heat's template languages, HOT and CloudFormation: reading, checking, evaluating and converting them."""

from covey_formats.heat.evaluation import Evaluator, Resources
from covey_formats.heat.gathering import gather, gather_from, is_template, is_template_file
from covey_formats.heat.library import Library
from covey_formats.heat.parameters import Parameter, PseudoParameters
from covey_formats.heat.paths import select_path
from covey_formats.heat.template import Definition, Output, Template

__all__ = [
    "Definition",
    "Evaluator",
    "Library",
    "Output",
    "Parameter",
    "PseudoParameters",
    "Resources",
    "Template",
    "gather",
    "gather_from",
    "is_template",
    "is_template_file",
    "select_path",
]
