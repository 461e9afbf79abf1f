-- Format 2 lets one transaction write many threads, routes notifications, and adds
-- inboxes and the store. The rows of format 1 are as they were, but a parked run has stage 0.

-- Each function below takes its rows as parallel arrays. One that changes or
-- deletes rows loops over them, since a join that was planned while a table was
-- small could later walk all of it.

DROP FUNCTION deepgraph_write, deepgraph_put_runs;

-- A row says that the session which has the advisory lock "listener" wants to
-- hear of the thread. A listener adds its rows again whenever it connects.
CREATE UNLOGGED TABLE deepgraph_watchers (
    thread   bytea,
    listener bigint,
    PRIMARY KEY (thread, listener)
);

-- Every run meets both conditions. They keep the planner from using an index for a
-- query that does not repeat its condition, as it might while most threads have one
-- run or few runs are parked, and so passing many rows.
DROP INDEX deepgraph_runs_by_thread, deepgraph_runs_by_stage;
CREATE INDEX deepgraph_runs_by_thread ON deepgraph_runs (thread, stage, seq) WHERE stage >= 0;
CREATE INDEX deepgraph_runs_by_stage ON deepgraph_runs (stage, seq) WHERE seq > 0;

-- As with the addresses below, only a query that repeats these expressions can be
-- planned on these indexes, and it can be planned on no other.
ALTER TABLE deepgraph_threads ADD COLUMN asleep boolean NOT NULL DEFAULT false;
CREATE INDEX deepgraph_threads_paused ON deepgraph_threads (asleep, created, id) WHERE status || '' = 'paused';
CREATE INDEX deepgraph_threads_by_owner ON deepgraph_threads ((metadata ->> 'deepgraph.owner') COLLATE "C", created, id)
    WHERE metadata ->> 'deepgraph.owner' IS NOT NULL;

-- The index of due times is read from the end at which its rows are deleted, and
-- only a vacuum removes their entries. So one comes early, whatever the table's size.
CREATE TABLE deepgraph_messages (
    thread  bytea,
    key     bytea,
    address bytea NOT NULL,
    sent    timestamptz NOT NULL,
    due     timestamptz,
    data    bytea NOT NULL,
    PRIMARY KEY (thread, key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);
CREATE INDEX deepgraph_messages_by_due ON deepgraph_messages (due, thread, key) WHERE due IS NOT NULL;

-- A query that names the thread by this expression cannot be planned on the primary
-- key, where it would pass all the thread's messages that have no address.
CREATE INDEX deepgraph_messages_by_address ON deepgraph_messages ((thread || ''), address, sent, key) WHERE address <> '';

-- The index of expiries is read as that of due times is, and is vacuumed likewise.
CREATE TABLE deepgraph_items (
    namespace bytea[],
    key       bytea,
    version   bigint NOT NULL,
    expires   timestamptz,
    data      bytea NOT NULL,
    PRIMARY KEY (namespace, key)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);
CREATE INDEX deepgraph_items_by_expiry ON deepgraph_items (expires) WHERE expires IS NOT NULL;

-- Whoever may use the other tables may use the new ones.
DO $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT acl.* FROM pg_catalog.pg_class, aclexplode(relacl) acl WHERE oid = 'deepgraph_claims'::regclass LOOP
        EXECUTE format('GRANT %s ON deepgraph_watchers, deepgraph_messages, deepgraph_items TO %s', r.privilege_type,
            CASE r.grantee WHEN 0 THEN 'PUBLIC' ELSE r.grantee::regrole::text END);
    END LOOP;
END $$;

-- deepgraph_lock_all locks threads until the transaction ends. It fails unless
-- each claim that is named by a number holds its thread. A claim that is marked
-- in _takes is first taken, if the thread is free. Without _waits it soon gives
-- up on a thread that another transaction has locked.
CREATE FUNCTION deepgraph_lock_all(_owner bigint, _threads bytea[], _numbers bigint[], _takes boolean[], _waits boolean)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF NOT _waits THEN
        SET LOCAL lock_timeout = '50ms';
    END IF;
    IF true = ANY (_takes) OR array_position(_numbers, NULL) IS NOT NULL THEN
        -- A conflict locks the row, even if nothing is updated.
        INSERT INTO deepgraph_claims AS c (thread, owner, number)
        SELECT thread, CASE WHEN takes THEN _owner END, number
        FROM unnest(_threads, _numbers, _takes) AS u (thread, number, takes) WHERE takes OR number IS NULL
        ON CONFLICT (thread) DO UPDATE SET owner = excluded.owner, number = excluded.number
        WHERE excluded.owner IS NOT NULL AND (c.owner IS NULL OR pg_try_advisory_xact_lock_shared(c.owner));
    END IF;
    PERFORM FROM unnest(_threads, _numbers) AS u (thread, number)
    WHERE number IS NOT NULL AND (
        SELECT (c.owner, c.number) IS NOT DISTINCT FROM (_owner, u.number)
        FROM deepgraph_claims c WHERE c.thread = u.thread FOR UPDATE
    ) IS NOT true;
    IF FOUND THEN
        RAISE 'the claim is lost' USING ERRCODE = 'DG001';
    END IF;
END $$;

-- The rest change threads that the caller has locked.

CREATE FUNCTION deepgraph_delete(_threads bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _thread bytea;
BEGIN
    FOREACH _thread IN ARRAY _threads LOOP
        DELETE FROM deepgraph_records WHERE thread = _thread;
        DELETE FROM deepgraph_runs WHERE thread = _thread;
        DELETE FROM deepgraph_messages WHERE thread = _thread;
        DELETE FROM deepgraph_threads WHERE id = _thread;
    END LOOP;
END $$;

CREATE FUNCTION deepgraph_truncate(_threads bytea[], _logs bytea[], _seqs numeric[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_threads, _logs, _seqs) AS u (thread, log, seq) LOOP
        DELETE FROM deepgraph_records WHERE thread = r.thread AND log = r.log AND seq >= r.seq;
    END LOOP;
END $$;

-- deepgraph_append adds records, which must be in order among themselves. It
-- compares each with the tail that its log had before the statement.
CREATE FUNCTION deepgraph_append(_threads bytea[], _logs bytea[], _seqs numeric[], _records bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    late record;
BEGIN
    WITH given AS (
        SELECT *, (
            SELECT seq FROM deepgraph_records WHERE thread = u.thread AND log = u.log AND seq >= u.seq ORDER BY seq DESC LIMIT 1
        ) AS tail
        FROM unnest(_threads, _logs, _seqs, _records) AS u (thread, log, seq, data)
    ), added AS (
        INSERT INTO deepgraph_records (thread, log, seq, data)
        SELECT thread, log, seq, coalesce(data, '') FROM given WHERE tail IS NULL
    )
    SELECT log, seq, tail INTO late FROM given WHERE tail IS NOT NULL;
    IF FOUND THEN
        RAISE '% after %', late.seq, late.tail USING ERRCODE = 'DG002', DETAIL = encode(late.log, 'hex');
    END IF;
END $$;

-- deepgraph_put_heads changes or creates heads. A null status, metadata or data
-- leaves the head's, and a null value in metadata removes its key.
CREATE FUNCTION deepgraph_put_heads(
    _threads bytea[], _statuses text[], _created timestamptz[], _updated timestamptz[],
    _seqs numeric[], _metadata jsonb[], _data bytea[], _asleep boolean[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO deepgraph_threads AS t (id, status, created, updated, seq, metadata, data, asleep)
    SELECT id, coalesce(status, 'done'), created, updated, seq, coalesce(jsonb_strip_nulls(metadata), '{}'), coalesce(data, ''), asleep
    FROM unnest(_threads, _statuses, _created, _updated, _seqs, _metadata, _data, _asleep)
        AS u (id, status, created, updated, seq, metadata, data, asleep)
    ON CONFLICT (id) DO UPDATE SET
        status = coalesce(_statuses[array_position(_threads, t.id)], t.status),
        asleep = CASE WHEN _statuses[array_position(_threads, t.id)] IS NULL THEN t.asleep ELSE excluded.asleep END,
        updated = excluded.updated,
        seq = greatest(t.seq, excluded.seq),
        metadata = coalesce(jsonb_strip_nulls(t.metadata || _metadata[array_position(_threads, t.id)]), t.metadata),
        data = coalesce(_data[array_position(_threads, t.id)], t.data);
END $$;

-- deepgraph_add_heads creates the heads that are missing.
CREATE FUNCTION deepgraph_add_heads(_threads bytea[], _now timestamptz)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO deepgraph_threads (id, status, created, updated) SELECT unnest(_threads), 'done', _now, _now
    ON CONFLICT DO NOTHING;
END $$;

CREATE FUNCTION deepgraph_drop_messages(_threads bytea[], _keys bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_threads, _keys) AS u (thread, key) LOOP
        DELETE FROM deepgraph_messages WHERE thread = r.thread AND key = r.key;
    END LOOP;
END $$;

-- deepgraph_post_messages adds or replaces messages. Of two with one key, the later stays.
CREATE FUNCTION deepgraph_post_messages(
    _threads bytea[], _keys bytea[], _addresses bytea[], _sent timestamptz[], _due timestamptz[], _data bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_threads, _keys, _addresses, _sent, _due, _data) AS u (thread, key, address, sent, due, data) LOOP
        INSERT INTO deepgraph_messages (thread, key, address, sent, due, data)
        VALUES (r.thread, r.key, r.address, r.sent, r.due, coalesce(r.data, ''))
        ON CONFLICT (thread, key) DO UPDATE SET
            address = excluded.address, sent = excluded.sent, due = excluded.due, data = excluded.data;
    END LOOP;
END $$;

CREATE FUNCTION deepgraph_remove_runs(_threads bytea[], _ids bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_threads, _ids) AS u (thread, id) LOOP
        DELETE FROM deepgraph_runs WHERE thread = r.thread AND id = r.id;
    END LOOP;
END $$;

-- deepgraph_put_runs adds each run whose seq is 0, and replaces the others.
CREATE FUNCTION deepgraph_put_runs(_threads bytea[], _ids bytea[], _seqs numeric[], _stages smallint[], _data bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_threads, _ids, _seqs, _stages, _data) AS u (thread, id, seq, stage, data) LOOP
        IF r.seq = 0 THEN
            INSERT INTO deepgraph_runs (thread, id, stage, data) VALUES (r.thread, r.id, r.stage, coalesce(r.data, ''))
            ON CONFLICT DO NOTHING;
            IF NOT FOUND THEN
                RAISE 'the run exists' USING ERRCODE = 'DG003', DETAIL = encode(r.id, 'hex');
            END IF;
        ELSE
            UPDATE deepgraph_runs SET stage = r.stage, data = coalesce(r.data, '')
            WHERE thread = r.thread AND id = r.id AND seq = r.seq;
            IF NOT FOUND THEN
                RAISE 'there is no such run' USING ERRCODE = 'DG004', DETAIL = encode(r.id, 'hex');
            END IF;
        END IF;
    END LOOP;
END $$;

-- deepgraph_release_all ends the claims that are named by a number, which hold
-- their threads, and drops each row that then says nothing.
CREATE FUNCTION deepgraph_release_all(_threads bytea[], _numbers bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_threads, _numbers) AS u (thread, number) LOOP
        DELETE FROM deepgraph_claims
        WHERE thread = r.thread AND number IS NOT DISTINCT FROM r.number AND generation = 0 AND attempt = 0;
        IF NOT FOUND AND r.number IS NOT NULL THEN
            UPDATE deepgraph_claims SET owner = NULL, number = NULL WHERE thread = r.thread;
        END IF;
    END LOOP;
END $$;

-- deepgraph_swap_item replaces an item, or removes it if _version is 0. A null _expect
-- takes any version. It then removes up to _sweep items that have expired, and passes
-- over those that another transaction has locked.
CREATE FUNCTION deepgraph_swap_item(
    _namespace bytea[], _key bytea, _expect bigint, _version bigint, _expires timestamptz, _data bytea,
    _thread bytea, _receipt bytea, _now timestamptz, _sweep integer)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    _found bigint;
    r record;
BEGIN
    IF _receipt <> '' THEN
        INSERT INTO deepgraph_messages (thread, key, address, sent, data)
        VALUES (_thread, _receipt, '', '0001-01-01 00:00:00+00', '') ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE 'the receipt exists' USING ERRCODE = 'DG005';
        END IF;
    END IF;
    -- A missing row cannot be locked, so one is added that stands for its absence.
    LOOP
        SELECT CASE WHEN expires <= _now THEN 0 ELSE version END INTO _found
        FROM deepgraph_items WHERE namespace = _namespace AND key = _key FOR UPDATE;
        EXIT WHEN FOUND;
        INSERT INTO deepgraph_items (namespace, key, version, data) VALUES (_namespace, _key, 0, '') ON CONFLICT DO NOTHING;
    END LOOP;
    IF _found <> _expect THEN
        RAISE 'the item is at another version' USING ERRCODE = 'DG006';
    END IF;
    IF _version = 0 THEN
        DELETE FROM deepgraph_items WHERE namespace = _namespace AND key = _key;
    END IF;
    FOR r IN
        SELECT namespace, key FROM deepgraph_items WHERE expires <= _now AND (namespace, key) <> (_namespace, _key)
        ORDER BY expires LIMIT _sweep FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM deepgraph_items WHERE namespace = r.namespace AND key = r.key;
    END LOOP;
    UPDATE deepgraph_items SET version = _version, expires = _expires, data = coalesce(_data, '')
    WHERE namespace = _namespace AND key = _key;
END $$;
