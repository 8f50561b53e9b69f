name: news_topics
task: classify
model: pipeline:news_language  # or a snapshot: pipeline:news_language@50
text: title
label: class

sources:
  news: {path: "${TEXTMILL_DATA}/ag_news/test.csv", columns: [class, title, body]}

train:
  from: from news order by md5(title) limit 1000

score:
  from: news
