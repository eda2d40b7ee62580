"""A quick proof that a key has no repeats."""

from concurrent.futures import ThreadPoolExecutor

from duckdb import DuckDBPyConnection as Connection

_HASHES_PER_PASS = 30_000_000  # 240 MB
_SMALL = 500_000  # Below this, importing numpy takes longer than DuckDB does.


def may_repeat(con: Connection, relation: str, key: str, rows: int) -> bool:
    """False proves that `key` (SQL, one or more columns) is unique in `relation` of about `rows`.

    True means that two keys share a 64-bit hash, so an exact query should look.
    """
    return bool(repeated_hashes(con, relation, key, rows, most=1))


def repeated_hashes(con: Connection, relation: str, key: str, rows: int, most: int) -> list[int]:
    """Each `hash(key)` that comes more than once, or `most` of them. Some may be listed twice.

    Sorting hashes takes a fraction of the time and memory of grouping by the key.
    """
    if rows < _SMALL:
        repeated = f"select hash({key}) from {relation} group by 1 having count(*) > 1 limit {most}"
        return [each for (each,) in con.execute(repeated).fetchall()]
    found: list[int] = []
    passes = -(-rows // _HASHES_PER_PASS)
    for part in range(passes):
        share = f"where hash % {passes} = {part}" if passes > 1 else ""
        query = f"from (select hash({key}) as hash from {relation}) {share}"
        hashes = con.sql(query).fetchnumpy()["hash"].view()
        hashes.partition(middle := len(hashes) // 2)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda half: half.sort(), (hashes[:middle], hashes[middle:])))
        found += hashes[1:][hashes[1:] == hashes[:-1]][: most - len(found)].tolist()
        if len(found) == most:
            break
    return found
