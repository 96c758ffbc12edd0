import aiosqlite

from pilotd.store.reader import PAGE_BYTES, Reader


async def test_a_page_is_not_empty_because_its_one_row_changed_while_it_was_read():
    async with aiosqlite.connect(":memory:") as database:
        await database.execute("CREATE TABLE runs (n INTEGER PRIMARY KEY, final, body)")
        await database.execute("INSERT INTO runs VALUES (1, 0, ?), (2, 0, 'a')", ["x" * PAGE_BYTES])

        class Overtaken(Reader):
            async def rows(self, sql, *values):
                found = await super().rows(sql, *values)
                await database.execute("UPDATE runs SET final = 1 WHERE n = 1")
                return found

        assert await Overtaken(database, "").page("runs", "n", {"final = ?": 0}, 10) == (
            [(2,)],
            None,
        )
