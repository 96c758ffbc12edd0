"""The schema, as numbered migrations. Append to the list; never change a released entry."""

APPLICATION_ID = 0x70696C6F  # "pilo"

# `body` is always the object as it travels on the wire, so reading needs no encoding.
MIGRATIONS = [
    f"""
    PRAGMA application_id = {APPLICATION_ID};

    CREATE TABLE meta (key TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
    INSERT INTO meta VALUES ('log_id', lower(hex(randomblob(16))));

    CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        type TEXT NOT NULL,
        run_id TEXT,
        plan_id TEXT,
        item INTEGER,  -- set for item.delta: the item that it appends to
        body BLOB NOT NULL
    );
    CREATE INDEX events_by_run ON events (run_id) WHERE run_id IS NOT NULL;
    CREATE INDEX events_by_plan ON events (plan_id) WHERE plan_id IS NOT NULL;
    CREATE INDEX other_events ON events (seq) WHERE run_id IS NULL AND plan_id IS NULL;
    CREATE INDEX events_by_item ON events (item) WHERE item IS NOT NULL;

    CREATE TABLE runs (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        plan_id TEXT,
        backend TEXT NOT NULL,
        final INTEGER NOT NULL,
        ended REAL,  -- Unix time
        status TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX runs_by_final ON runs (final);
    CREATE INDEX runs_by_plan ON runs (plan_id) WHERE plan_id IS NOT NULL;
    CREATE INDEX runs_by_end ON runs (ended) WHERE ended IS NOT NULL AND plan_id IS NULL;
    CREATE INDEX runs_by_status ON runs (status);

    -- Text that streamed in later is in the item's deltas, so a long message is written once.
    CREATE TABLE items (
        n INTEGER PRIMARY KEY,  -- the seq of its item.added
        run_id TEXT NOT NULL,
        status TEXT,
        body BLOB NOT NULL
    );
    CREATE INDEX items_by_run ON items (run_id);

    CREATE TABLE plans (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        seq INTEGER NOT NULL,
        settled REAL,  -- Unix time; null until it has ended and has no changes to apply
        body BLOB NOT NULL
    );
    CREATE INDEX plans_by_status ON plans (status);

    -- A row here overrides the plan's copy of the step while its seq is the higher.
    CREATE TABLE steps (
        plan_id TEXT NOT NULL,
        id TEXT NOT NULL,
        seq INTEGER NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (plan_id, id)
    );

    -- Likewise for the plan's `spent`.
    CREATE TABLE spending (plan_id TEXT PRIMARY KEY, seq INTEGER NOT NULL, body BLOB NOT NULL);

    -- A viewer is `named:TOKEN:NAME`, or `connection:ID` until that connection ends.
    CREATE TABLE views (
        viewer TEXT NOT NULL,
        run_id TEXT NOT NULL,
        archived INTEGER NOT NULL DEFAULT 0,
        seen INTEGER NOT NULL DEFAULT 0,
        draft TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (viewer, run_id)
    );
    CREATE INDEX views_by_run ON views (run_id);

    CREATE TABLE permissions (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        run_id TEXT NOT NULL,
        plan_id TEXT,
        status TEXT NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX permissions_by_run ON permissions (run_id);
    CREATE INDEX permissions_by_plan ON permissions (plan_id) WHERE plan_id IS NOT NULL;
    CREATE INDEX permissions_by_status ON permissions (status);

    CREATE TABLE grants (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        workspace TEXT NOT NULL,
        active INTEGER NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX grants_by_active ON grants (active);

    -- Those saved over RPC. Only the keys that were set are stored.
    CREATE TABLE profiles (name TEXT PRIMARY KEY, body BLOB NOT NULL);

    -- The SKILL.md that the last save or deletion replaced. The file itself is the current one.
    CREATE TABLE replaced_skills (
        folder TEXT NOT NULL,
        name TEXT NOT NULL,
        content BLOB NOT NULL,
        PRIMARY KEY (folder, name)
    );

    CREATE TABLE idempotency (
        key TEXT PRIMARY KEY,
        fingerprint TEXT NOT NULL,
        object_id TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE INDEX idempotency_by_object ON idempotency (object_id);

    CREATE TABLE threads (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        workspace TEXT NOT NULL,
        used INTEGER NOT NULL,
        updated REAL NOT NULL,
        body BLOB NOT NULL
    );

    CREATE TABLE schedules (n INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, body BLOB NOT NULL);

    CREATE TABLE firings (
        n INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        schedule_id TEXT NOT NULL,
        status TEXT NOT NULL,
        created REAL NOT NULL,
        body BLOB NOT NULL
    );
    CREATE INDEX firings_by_schedule ON firings (schedule_id);
    CREATE INDEX firings_by_status ON firings (status);

    CREATE TABLE tokens (name TEXT PRIMARY KEY, sha256 TEXT NOT NULL, body BLOB NOT NULL);

    -- Notices that have yet to reach their target.
    CREATE TABLE notices (
        target TEXT NOT NULL,
        id TEXT NOT NULL,
        body BLOB NOT NULL,
        PRIMARY KEY (target, id)
    );

    -- How far an unfinished run has come with its job on a server.
    CREATE TABLE jobs (run_id TEXT PRIMARY KEY, body BLOB NOT NULL);

    -- Jobs that no run wants any more, until their server has been told.
    CREATE TABLE stray_jobs (
        backend TEXT NOT NULL,
        request_id TEXT NOT NULL,
        run_id TEXT NOT NULL,
        PRIMARY KEY (backend, request_id)
    ) WITHOUT ROWID;

    -- The processes that are running, to find what a crash left behind.
    CREATE TABLE processes (
        run_id TEXT NOT NULL,
        role TEXT NOT NULL,
        pid INTEGER NOT NULL,
        started REAL NOT NULL,
        PRIMARY KEY (run_id, role)
    ) WITHOUT ROWID;
    """,
    """
    ALTER TABLE runs ADD COLUMN workspace TEXT;  -- the user's folder
    ALTER TABLE runs ADD COLUMN created REAL;  -- Unix time
    ALTER TABLE runs ADD COLUMN continues TEXT;
    UPDATE runs SET (workspace, created) = (
        SELECT json_extract(json, '$.origin'),
            (julianday(json_extract(json, '$.created_at')) - 2440587.5) * 86400
        FROM (SELECT CAST(body AS TEXT) AS json)
    );
    CREATE INDEX runs_by_workspace ON runs (workspace);
    CREATE INDEX runs_by_creation ON runs (created);
    CREATE INDEX runs_by_earlier ON runs (continues) WHERE continues IS NOT NULL;
    -- `ended` is now also null while a chat has changes to apply.
    CREATE INDEX runs_with_changes ON runs (n) WHERE final AND ended IS NULL;

    ALTER TABLE plans ADD COLUMN workspace TEXT;
    ALTER TABLE plans ADD COLUMN created REAL;
    ALTER TABLE plans ADD COLUMN parent_id TEXT;
    ALTER TABLE plans ADD COLUMN delivery TEXT;  -- its state
    UPDATE plans SET (workspace, created) = (
        SELECT json_extract(json, '$.workspace'),
            (julianday(json_extract(json, '$.created_at')) - 2440587.5) * 86400
        FROM (SELECT CAST(body AS TEXT) AS json)
    );
    CREATE INDEX plans_by_workspace ON plans (workspace);
    CREATE INDEX plans_by_parent ON plans (parent_id) WHERE parent_id IS NOT NULL;
    CREATE INDEX plans_by_delivery ON plans (delivery) WHERE delivery IS NOT NULL;

    -- A row's rowid is the `n` of its run or plan.
    CREATE VIRTUAL TABLE run_search USING fts5 (
        title, text, tokenize = 'porter unicode61 remove_diacritics 2', columnsize = 0
    );
    CREATE VIRTUAL TABLE plan_search USING fts5 (
        title, text, tokenize = 'porter unicode61 remove_diacritics 2', columnsize = 0
    );
    CREATE TRIGGER run_deleted AFTER DELETE ON runs BEGIN
        DELETE FROM run_search WHERE rowid = old.n;
    END;
    CREATE TRIGGER plan_deleted AFTER DELETE ON plans BEGIN
        DELETE FROM plan_search WHERE rowid = old.n;
    END;
    INSERT INTO run_search (rowid, title, text)
    SELECT n, json_extract(CAST(body AS TEXT), '$.title'), substr(coalesce((
        SELECT group_concat(json_extract(CAST(items.body AS TEXT), '$.text') || coalesce((
            SELECT group_concat(json_extract(CAST(events.body AS TEXT), '$.data.text'), '')
            FROM events WHERE events.item = items.n
        ), ''), char(10))
        FROM items
        WHERE items.run_id = runs.id
        AND json_extract(CAST(items.body AS TEXT), '$.kind') = 'message'
    ), json_extract(CAST(body AS TEXT), '$.output_text')), -1000000) FROM runs;
    INSERT INTO plan_search (rowid, title, text)
    SELECT n, json_extract(CAST(body AS TEXT), '$.title'), (
        SELECT substr(group_concat(value, char(10)), 1, 1000000)
        FROM json_tree(CAST(plans.body AS TEXT))
        WHERE key IN ('goal', 'title', 'instruction', 'command', 'summary') AND type = 'text'
    ) FROM plans;
    """,
]
