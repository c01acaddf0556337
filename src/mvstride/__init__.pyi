from mvstride.errors import UserError as UserError
from mvstride.evaluation.api import ask as ask
from mvstride.evaluation.api import evaluate as evaluate
from mvstride.questions.api import generate as generate
from mvstride.training.recipe import load_recipe as load_recipe
from mvstride.training.run.checkpoint_models import export as export
from mvstride.training.trainer import train as train
