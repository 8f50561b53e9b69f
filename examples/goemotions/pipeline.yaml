name: goemotions
task: multilabel
model: sentence-transformers/all-MiniLM-L6-v2

sources:
  train: {path: "${TEXTMILL_DATA}/goemotions/train.tsv", columns: [text, ids, id], types: {ids: text}}
  dev: {path: "${TEXTMILL_DATA}/goemotions/dev.tsv", columns: [text, ids, id], types: {ids: text}}
  names: {path: "${TEXTMILL_DATA}/goemotions/labels.txt", columns: name}

train:
  from: |
    select text, list(name order by name) as labels
    from train join names on list_contains(split(ids, ','), (line - 1)::varchar)
    group by id, text
  test: |
    select text, list(name order by name) as labels
    from dev join names on list_contains(split(ids, ','), (line - 1)::varchar)
    group by id, text

score:
  from: dev
  key: id
