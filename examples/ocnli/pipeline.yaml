name: ocnli
task: classify
model: google-bert/bert-base-chinese  # or a folder that has it
text: [sentence1, sentence2]

sources:
  labelled: ${TEXTMILL_DATA}/ocnli/train.3k.json  # or train.10k.json, train.50k.json
  dev: ${TEXTMILL_DATA}/ocnli/dev.json

train:
  # "-" marks a pair on which the annotators did not agree.
  from: from labelled where label <> '-'
  test: from dev where label <> '-'
  split: {group: sentence1, validation: 0.05}

score:
  from: dev
  key: id
