"""Where samples come from: files, microphones and streams.

`files.AudioFile` reads any file, through the decoder that `decoder_choice` picks. `start_time` and
`recorder` read what a recorder wrote in it. Live audio comes from `sources`.
"""
