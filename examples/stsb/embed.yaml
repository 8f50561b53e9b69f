name: stsb_embed
task: embed
model: sentence-transformers/all-MiniLM-L6-v2
text: [sentence1, sentence2]
label: score

sources:
  train:
    path: ${TEXTMILL_DATA}/stsb/sts-train.csv
    columns: &columns [genre, file, year, id, score, sentence1, sentence2, source1, source2]
  dev:
    path: ${TEXTMILL_DATA}/stsb/sts-dev.csv
    columns: *columns

train: {from: train, test: dev}

score:
  from: dev
  text: sentence1
  match: {against: dev, text: sentence1, top: 3, min_similarity: 0.8}
