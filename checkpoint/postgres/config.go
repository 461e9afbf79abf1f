package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// parseURL returns the pool's settings, with our defaults. Its errors never
// quote url, which may hold a password.
func parseURL(url string) (*pgxpool.Config, error) {
	scheme, rest, ok := strings.Cut(url, "://")
	if !ok || scheme != "postgres" && scheme != "postgresql" {
		return nil, badURL("it must start with postgres:// or postgresql://")
	}
	// If a password has one of these characters unescaped, part of it would be
	// taken for the host or the database, and errors name those.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(rest[:at], "@/?") {
		return nil, badURL("in a user name, a password or a parameter, write @ as %40, / as %2F and ? as %3F")
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, badURL(parseProblem(err))
	}
	if !strings.Contains(rest, "pool_max_conns=") {
		config.MaxConns = 10
	}
	config.PingTimeout = cmp.Or(config.PingTimeout, internalTimeout)
	c := config.ConnConfig
	// A pooler refuses this as a parameter of the connection.
	searchPath := c.RuntimeParams["search_path"]
	delete(c.RuntimeParams, "search_path")
	config.AfterConnect = func(ctx context.Context, conn *pgx.Conn) error { return configure(ctx, conn, searchPath) }
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, internalTimeout)
	c.RuntimeParams["application_name"] = cmp.Or(c.RuntimeParams["application_name"], "deepgraph")
	c.RuntimeParams["client_encoding"] = "UTF8"
	return config, nil
}

func badURL(problem string) error {
	return fmt.Errorf("%w: %s", ErrURL, problem)
}

// parseProblem keeps pgx's summary of err, without the text that it quotes.
func parseProblem(err error) string {
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return file.Error()
	}
	const hint = "expected postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, with special characters percent-encoded"
	parse, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return hint
	}
	parse.ConnString = ""
	summary := strings.TrimPrefix(parse.Error(), "cannot parse ``: ")
	summary, _, _ = strings.Cut(summary, " (")
	return summary + "; " + hint
}

// settings are what the statements rely on, whatever the server's defaults.
const settings = `
	-- A statement must see what was committed while it waited for a lock.
	SET default_transaction_isolation = 'read committed';
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';

	-- A frozen process gives up its row lock, and a dead machine its claims.
	SET idle_in_transaction_session_timeout = '5s';
	SET idle_session_timeout = 0;
	SET tcp_keepalives_idle = 10;
	SET tcp_keepalives_interval = 5;
	SET tcp_keepalives_count = 3;
	SET tcp_user_timeout = '25s';

	-- Each statement walks an index, even if planned while its table was small.
	SET plan_cache_mode = force_generic_plan;
	SET enable_seqscan = off;
	SET enable_bitmapscan = off;
	SET jit = off`

func configure(ctx context.Context, conn *pgx.Conn, searchPath string) error {
	_, err := conn.Exec(ctx, settings)
	if err == nil && searchPath != "" {
		_, err = conn.Exec(ctx, `SELECT set_config('search_path', $1, false)`, searchPath)
	}
	return err
}
