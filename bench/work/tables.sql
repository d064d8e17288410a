CREATE TABLE items (id INTEGER PRIMARY KEY, name TEXT, body TEXT);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 80000)
INSERT INTO items SELECT i, printf('item %d', i * 7919 % 50021), hex(zeroblob(i % 80)) FROM n;
CREATE INDEX by_name ON items (name);
SELECT count(*) FROM (SELECT name, group_concat(upper(body)) FROM items GROUP BY name);
DROP TABLE items;
