-- What the builds are judged on: a wiki.
CREATE TABLE page(id INTEGER PRIMARY KEY, title TEXT UNIQUE, words INTEGER);
CREATE TABLE link(source INTEGER, target INTEGER, PRIMARY KEY(source, target)) WITHOUT ROWID;
CREATE TABLE edit(page INTEGER, author TEXT, size INTEGER, at INTEGER);
BEGIN;
WITH RECURSIVE k(v) AS (SELECT 1 UNION ALL SELECT v + 1 FROM k LIMIT 400)
  INSERT INTO page SELECT v, 'Page_' || (v * 7717 % 10007), v * v % 3001 FROM k;
INSERT OR IGNORE INTO link SELECT a.id, 1 + (a.id * b.id * 131 + b.words) % 400 FROM page a, page b WHERE b.id <= 4;
INSERT INTO edit SELECT target, printf('user%03d', source * 13 % 89), source * target % 509 - 200,
  1600000000 + source * 86413 + target FROM link;
COMMIT;
CREATE INDEX link_by_target ON link(target);
CREATE INDEX edit_by_page ON edit(page, at);
SELECT title, count(*) c FROM page JOIN link ON target = id GROUP BY id ORDER BY c DESC, title LIMIT 10;
SELECT count(*) FROM page WHERE NOT EXISTS (SELECT 1 FROM link WHERE target = page.id);
SELECT count(*) FROM link a JOIN link b ON a.target = b.source WHERE b.target > a.source;
WITH RECURSIVE reach(id) AS (SELECT 1 UNION SELECT target FROM link JOIN reach ON source = id)
  SELECT count(*) FROM reach;
SELECT author, sum(abs(size)), max(at) FROM edit GROUP BY author HAVING count(*) > 15 ORDER BY 2, 1 LIMIT 8;
SELECT sum(place) FROM (SELECT rank() OVER (ORDER BY words) place FROM page WHERE title LIKE 'page%1%');
UPDATE page SET words = words + coalesce((SELECT sum(size) FROM edit WHERE page = page.id), 0);
DELETE FROM edit WHERE size < -120;
SELECT upper(title), length(title), words FROM page ORDER BY words DESC, id LIMIT 20;
