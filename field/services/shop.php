<?php
$rows = array_map(fn($n) => ["id" => $n, "name" => md5("row $n")], range(0, (int)$_GET["item"]));
usort($rows, fn($a, $b) => strcmp($a["name"], $b["name"]));
echo gzencode(preg_replace('/\d{4}/', "#", json_encode($rows)));
