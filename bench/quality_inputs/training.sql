-- What is traced: a shop.
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT NOT NULL, region INTEGER);
CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INTEGER, price REAL, day TEXT, item INTEGER);
CREATE INDEX sale_by_customer ON sale(customer, day);
BEGIN;
WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 200)
  INSERT INTO customer SELECT i, printf('name %x', i * 2654435761 % 65521), i % 13 FROM n;
WITH RECURSIVE n(i) AS (VALUES(1) UNION ALL SELECT i + 1 FROM n WHERE i < 1500)
  INSERT INTO sale SELECT i, 1 + i * 7919 % 200, i * 31 % 997 / 4.0,
    date('2020-01-01', (i * 37 % 1000) || ' days'), i * 17 % 101 FROM n;
COMMIT;
CREATE INDEX customer_by_name ON customer(name);
SELECT region, count(*), round(avg(price)) FROM sale JOIN customer ON customer.id = customer GROUP BY region;
SELECT item, sum(price) FROM sale GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5;
SELECT max(total) FROM (SELECT sum(price) OVER (PARTITION BY customer ORDER BY day) total FROM sale);
SELECT count(DISTINCT substr(day, 1, 7)) FROM sale WHERE price BETWEEN 20 AND 200;
SELECT name, (SELECT max(day) FROM sale WHERE customer = customer.id) FROM customer ORDER BY name LIMIT 50;
UPDATE sale SET price = price + 1 WHERE customer IN (SELECT id FROM customer WHERE name LIKE '%a%');
UPDATE sale SET customer = customer % 200 + 1 WHERE item < 20;
DELETE FROM sale WHERE id % 7 = 0;
SELECT count(*), min(day) FROM sale;
