"""What all studies share. docs/architecture.md follows one command through it.

The *driver* is the process that the user started. It cuts the rows into *shards*, each of which is computed and stored
as a whole. An *actor* is a process that holds a copy of the model and computes shards, and the *pool* is all of them.
A *stage* is one pass of a model over its shards. The *record* is run.json, which describes the run.

Read the files in this order:

study        what a study declares about itself
context      the settings, executor and notices that any piece of work has at hand
description  the settings as they took effect, for the record
run          one command at work in one output folder
models       the driver's view of a model
passes       how a study declares a function of a Model over some rows
planning     which shards a stage has, and which of them are stored already
             (corrected_shards says whether an earlier release's can be kept)
stage        tokenising the missing shards, and having workers compute them
worker       what runs beside the model
extraction   the stage that pools activations
tasks        probing tasks whose results are kept
"""
