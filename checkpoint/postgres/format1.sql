-- Format 1. A released file never changes; a new format is a new file.

CREATE DOMAIN deepgraph_uint64 AS numeric(20) CHECK (VALUE BETWEEN 0 AND 18446744073709551615);

CREATE TABLE deepgraph_format (version integer NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid());
INSERT INTO deepgraph_format VALUES (0);

-- A thread's row here is its lock. The row stays while it has a holder or a
-- token. The holder is alive while a session has the advisory lock "owner".
CREATE TABLE deepgraph_claims (
    thread     bytea PRIMARY KEY,
    owner      bigint,
    number     bigint,
    generation deepgraph_uint64 NOT NULL DEFAULT 0,
    attempt    deepgraph_uint64 NOT NULL DEFAULT 0
);
CREATE INDEX deepgraph_claims_by_owner ON deepgraph_claims (owner) WHERE owner IS NOT NULL;

CREATE TABLE deepgraph_threads (
    id       bytea PRIMARY KEY,
    status   text COLLATE "C" NOT NULL,
    created  timestamptz NOT NULL,
    updated  timestamptz NOT NULL,
    seq      deepgraph_uint64 NOT NULL DEFAULT 0,
    metadata jsonb NOT NULL DEFAULT '{}',
    data     bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 80); -- room to rewrite a head without touching the indexes
CREATE INDEX deepgraph_threads_by_created ON deepgraph_threads (created, id);
CREATE INDEX deepgraph_threads_by_status ON deepgraph_threads (status, created, id);

CREATE TABLE deepgraph_records (
    thread bytea,
    log    bytea,
    seq    deepgraph_uint64,
    data   bytea NOT NULL,
    PRIMARY KEY (thread, log, seq)
);

CREATE TABLE deepgraph_runs (
    thread bytea,
    id     bytea,
    seq    bigint GENERATED ALWAYS AS IDENTITY,
    stage  smallint NOT NULL,
    data   bytea NOT NULL,
    PRIMARY KEY (thread, id)
);
CREATE INDEX deepgraph_runs_by_thread ON deepgraph_runs (thread, stage, seq);
CREATE INDEX deepgraph_runs_by_stage ON deepgraph_runs (stage, seq);

-- deepgraph_lock locks a thread until the transaction ends. Given a claim, it
-- fails unless that is the holder.
CREATE FUNCTION deepgraph_lock(_thread bytea, _owner bigint, _number bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _owner IS NULL THEN
        -- A conflict locks the row, though nothing is updated.
        INSERT INTO deepgraph_claims (thread) VALUES (_thread)
        ON CONFLICT (thread) DO UPDATE SET owner = NULL WHERE false;
        RETURN;
    END IF;
    PERFORM FROM deepgraph_claims
    WHERE thread = _thread AND (owner, number) IS NOT DISTINCT FROM (_owner, _number) FOR UPDATE;
    IF NOT FOUND THEN
        RAISE 'the claim is lost' USING ERRCODE = 'DG001';
    END IF;
END $$;

-- deepgraph_claim answers 'granted', 'claimed', 'fenced', or 'unowned' if no
-- session has the caller's own advisory lock. Testing with a shared lock keeps
-- two callers from taking each other for the owner.
CREATE FUNCTION deepgraph_claim(_thread bytea, _owner bigint, _number bigint, _generation numeric, _attempt numeric)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    held deepgraph_claims;
BEGIN
    IF pg_try_advisory_xact_lock_shared(_owner) THEN
        RETURN 'unowned';
    END IF;
    PERFORM deepgraph_lock(_thread, NULL, NULL);
    SELECT * INTO held FROM deepgraph_claims WHERE thread = _thread;
    IF _generation = 0 AND _attempt = 0 THEN
        IF held.owner IS NOT NULL AND NOT pg_try_advisory_xact_lock_shared(held.owner) THEN
            RETURN 'claimed';
        END IF;
        _generation := held.generation;
        _attempt := held.attempt;
    ELSIF (_generation, _attempt) <= (held.generation, held.attempt) THEN
        RETURN 'fenced';
    END IF;
    UPDATE deepgraph_claims SET owner = _owner, number = _number, generation = _generation, attempt = _attempt
    WHERE thread = _thread;
    RETURN 'granted';
END $$;

-- deepgraph_release ends a claim if it is the holder, and drops a row that
-- then says nothing.
CREATE FUNCTION deepgraph_release(_thread bytea, _owner bigint, _number bigint)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF _owner IS NOT NULL THEN
        UPDATE deepgraph_claims SET owner = NULL, number = NULL
        WHERE thread = _thread AND (owner, number) IS NOT DISTINCT FROM (_owner, _number);
    END IF;
    DELETE FROM deepgraph_claims WHERE thread = _thread AND owner IS NULL AND generation = 0 AND attempt = 0;
END $$;

-- deepgraph_write applies a batch. A null status or data leaves the head's.
CREATE FUNCTION deepgraph_write(
    _thread bytea, _owner bigint, _number bigint,
    _delete boolean, _stores boolean,
    _truncate_logs bytea[], _truncate_seqs numeric[],
    _logs bytea[], _seqs numeric[], _records bytea[],
    _status text, _created timestamptz, _updated timestamptz, _seq numeric,
    _metadata jsonb, _unset text[], _data bytea)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
    tail numeric;
BEGIN
    PERFORM deepgraph_lock(_thread, _owner, _number);
    IF _delete THEN
        DELETE FROM deepgraph_records WHERE thread = _thread;
        DELETE FROM deepgraph_runs WHERE thread = _thread;
        DELETE FROM deepgraph_threads WHERE id = _thread;
    END IF;
    IF NOT _stores THEN
        RETURN;
    END IF;
    FOR r IN SELECT * FROM unnest(_truncate_logs, _truncate_seqs) AS t (log, seq) LOOP
        DELETE FROM deepgraph_records WHERE thread = _thread AND log = r.log AND seq >= r.seq;
    END LOOP;
    FOR r IN SELECT * FROM unnest(_logs, _seqs, _records) AS t (log, seq, data) LOOP
        SELECT seq INTO tail FROM deepgraph_records WHERE thread = _thread AND log = r.log ORDER BY seq DESC LIMIT 1;
        IF r.seq <= coalesce(tail, 0) THEN
            RAISE '% after %', r.seq, coalesce(tail, 0) USING ERRCODE = 'DG002', DETAIL = encode(r.log, 'hex');
        END IF;
        INSERT INTO deepgraph_records (thread, log, seq, data) VALUES (_thread, r.log, r.seq, coalesce(r.data, ''));
    END LOOP;
    INSERT INTO deepgraph_threads AS t (id, status, created, updated, seq, metadata, data)
    VALUES (_thread, coalesce(_status, 'done'), _created, _updated, _seq, _metadata, coalesce(_data, ''))
    ON CONFLICT (id) DO UPDATE SET
        status = coalesce(_status, t.status),
        updated = _updated,
        seq = greatest(t.seq, _seq),
        metadata = CASE WHEN _metadata = '{}' AND _unset IS NULL THEN t.metadata
            ELSE (t.metadata - coalesce(_unset, '{}')) || _metadata END,
        data = coalesce(_data, t.data);
END $$;

-- deepgraph_put_runs changes the runs of a thread that the caller has locked.
CREATE FUNCTION deepgraph_put_runs(
    _thread bytea, _now timestamptz, _remove bytea[],
    _ids bytea[], _seqs numeric[], _stages smallint[], _data bytea[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM unnest(_remove) AS t (id) LOOP
        DELETE FROM deepgraph_runs WHERE thread = _thread AND id = r.id;
    END LOOP;
    FOR r IN SELECT * FROM unnest(_ids, _seqs, _stages, _data) AS t (id, seq, stage, data) LOOP
        IF r.seq = 0 THEN
            INSERT INTO deepgraph_runs (thread, id, stage, data) VALUES (_thread, r.id, r.stage, coalesce(r.data, ''))
            ON CONFLICT DO NOTHING;
            IF NOT FOUND THEN
                RAISE 'the run exists' USING ERRCODE = 'DG003', DETAIL = encode(r.id, 'hex');
            END IF;
            INSERT INTO deepgraph_threads (id, status, created, updated) VALUES (_thread, 'done', _now, _now)
            ON CONFLICT DO NOTHING;
        ELSE
            UPDATE deepgraph_runs SET stage = r.stage, data = coalesce(r.data, '')
            WHERE thread = _thread AND id = r.id AND seq = r.seq;
            IF NOT FOUND THEN
                RAISE 'there is no such run' USING ERRCODE = 'DG004', DETAIL = encode(r.id, 'hex');
            END IF;
        END IF;
    END LOOP;
END $$;
