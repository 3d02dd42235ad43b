"""What all studies share. Read the files in this order:

study      what a study declares about itself
context    the settings, executor and notices that any piece of work has at hand
run        one command at work in one output folder
models     the driver's view of a model
planning   which shards a model stage has, and which of them are stored already
stage      tokenising the missing shards, and having workers compute them
worker     what runs beside the model
extraction the stage that pools activations
tasks      probing tasks whose results are kept
probing    cutting cross-validation into such tasks
analysis   the tables that follow from the stages
"""
