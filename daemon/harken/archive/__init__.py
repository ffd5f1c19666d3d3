"""`harken analyze` at scale: files are cut into sections, which workers share.

`job` wires it together. `plan` cuts the files, `run` hands each `section` to the `workers` and
takes the results in order, and those go to a table or through `storing` to the store.
"""
