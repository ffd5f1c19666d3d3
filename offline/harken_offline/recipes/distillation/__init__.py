"""`harken train --teacher`: the supervised recipe, on another model's scores of altered audio."""
