# Routes a shop's support messages to one of five teams.
name: support
task: classify
model: sentence-transformers/all-MiniLM-L6-v2
text: message
label: team

sources:
  labelled: labelled.csv
  inbox: inbox/*.csv

train:
  from: labelled

score:
  from: inbox
  key: id
