"""The stages that turn samples into messages. They do no I/O."""
