"""What a string of SQL does, as far as a deadline cares. What is not understood writes."""

import enum
import functools
import re


class Kind(enum.Enum):
    SETTING = enum.auto()  # Changes no data and must always run: BEGIN, SET, SAVEPOINT.
    ROLLBACK = enum.auto()
    COMMIT = enum.auto()
    READ = enum.auto()
    CALL = enum.auto()  # A query of a function that may write.
    HOLD = enum.auto()  # Waits for one lock that outlasts the transaction.
    WRITE = enum.auto()
    LASTING = enum.auto()  # A write that no rollback is sure to undo.


_LONGEST_REMEMBERED = 8192
_STRING, _ESCAPING = r"'[^']*'", r"'(?:[^'\\]++|\\.)*+'"
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = {
    "postgresql": rf"""\be{_ESCAPING}|{_STRING}|"[^"]*"|(?<![\w$])\$([^\W\d]\w*|)\$.*?\$\1\$""",
    "sqlite": rf"""{_STRING}|"[^"]*"|`[^`]*`|\[[^\]]*\]""",
    "mysql": rf"""{_ESCAPING}|"(?:[^"\\]++|\\.)*+"|`[^`]*`|\#[^\n]*""",
    "other": rf"""{_STRING}|"[^"]*"|`[^`]*`""",
}
_OPAQUE = {name: re.compile(f"{_COMMENT}|{quoted}", re.S) for name, quoted in _QUOTED.items()}
# Nested comments, and those that MySQL runs.
_UNCLEAR_COMMENT = re.compile(r"/\*(?:m?!|.*/\*)", re.S)
_INSERT = re.compile(r"\s*insert\b", re.I)
_OPENINGS = {
    Kind.COMMIT: r"(?:commit|end)\b(?! prepared)|prepare transaction\b",
    Kind.ROLLBACK: r"(?:rollback|abort)\b",
    Kind.WRITE: r"pragma (?:\S+\.)?(?:user_version|application_id) ?[=(]"
    r"|set (?:global|persist|password|statement|@@global|@@persist)",
    Kind.READ: r"(?:select|with|values|table|show|explain|desc|describe|declare|fetch|move|lock)\b"
    r"|begin (?:immediate|exclusive)\b|copy .* to stdout\b",
    Kind.SETTING: r"(?:begin(?! not atomic)|start transaction|savepoint|release|set|reset|use"
    r"|pragma|close|unlisten|unlock|discard|deallocate)\b|$",
}
_OPENING = re.compile("|".join(f"(?P<{kind.name}>{text})" for kind, text in _OPENINGS.items()))
_CHANGES = re.compile(r"\b(?:into|delete|(?<!for )(?<!key )update)\b|:=|\bnext value\b")
# A name before a bracket, unless it is an alias, a type or a WITH query that lists its columns.
_CALLED = re.compile(
    r'(?<![\w.":])(?<!\bas )([\w."]++) ?\('
    r'(?![\w", ]*\) as (?:not )?(?:materialized ?)?[( ]+(?:select|values|with)\b)'
)
# Some dialects need no semicolon between statements.
_VERBS = re.compile(r"\b(?:alter|create|drop|exec|execute|insert|merge|truncate)\b")
_LONE_CALL = re.compile(r"select [\w.]+ ?\((?:[^()]|\([^()]*\))*\)(?: as \S+)?")
_UNLOCK = re.compile(r"(?:pg_catalog\.)?pg_advisory_unlock\w*|release_lock")
_SESSION_LOCK = re.compile(r"(?:pg_catalog\.)?pg_(?:try_)?advisory_lock(?:_shared)?")
# Keywords that a bracket may follow, types, and built-in functions that change nothing.
_HARMLESS = re.compile(
    r"(?:pg_catalog\.)?(?:"
    + "|".join(
        r"""
        against all and any array as between by case copy cube distinct else escape except exists
        explain filter for from group grouping having ilike in index intersect interval is join
        lateral like limit match materialized not offset on or over rollup row select sets some
        tablesample then to union using values varying when where zone bernoulli system
        binary bit char character date decimal float numeric time timestamp timestamptz varchar
        avg bool_and bool_or count cume_dist dense_rank every first_value group_concat lag
        last_value lead max min mode nth_value ntile percent_rank percentile_cont percentile_disc
        rank row_number stddev(?:_pop|_samp)? string_agg sum var_pop var_samp variance
        cast coalesce convert greatest if ifnull isnull least nullif
        abs acos asin atan2? ceil(?:ing)? cos degrees exp floor ln log mod pi pow(?:er)? radians
        rand(?:om)? round sign sin sqrt tan trunc width_bucket
        ascii [blr]?trim (?:char_|octet_)?length chr concat(?:_ws)? decode encode field find_in_set
        format hashtext(?:extended)? hex initcap instr left levenshtein locate lower [lr]pad md5
        position quote_(?:ident|literal) regexp_\w+ repeat replace reverse right sha\d*
        (?:word_)?similarity split_part starts_with strpos substr(?:ing)? translate unaccent upper
        age convert_tz curdate (?:clock|current|statement|transaction|unix|utc)_timestamp
        date_(?:add|bin|format|part|sub|trunc) (?:date|timestamp)diff day extract from_unixtime
        hour make_(?:date|interval|timestamp) month now timezone year
        (?:date|ts|tstz|num|int[48])range
        to_(?:char|date|jsonb?|number|regclass|regtype|timestamp) (?:array|row)_to_json
        array_(?:agg|append|cat|length|position|remove|to_string) cardinality generate_series
        string_to_array unnest jsonb?_(?:agg|array\w*|build_\w+|contains\w*|each\w*|extract\w*
        keys|length|object\w*|path_\w+|set|strip_nulls|to_record\w*|type(?:of)?|unquote|value)
        (?:plain|phrase|websearch_)?to_tsquery setweight to_tsvector ts_(?:headline|rank|rank_cd)
        st_\w+ current_(?:database|schemas?|setting) database format_type found_rows gen_random_uuid
        last_insert_id set_config sleep version pg_(?:backend_pid|get_\w+|is_in_recovery|\w+_size
        \w+_is_visible|sleep(?:_for|_until)?|typeof|(?:try_)?advisory_xact_lock(?:_shared)?)
        """.split()  # noqa: SIM905
    )
    + ")"
)


def classify(sql: object, dialect: str) -> Kind:
    if isinstance(sql, bytes | bytearray):
        sql = sql.decode("latin-1")
    if not isinstance(sql, str):
        return Kind.LASTING
    if len(sql) <= _LONGEST_REMEMBERED:
        return _remembered(sql, dialect)
    # A bulk insert can run to megabytes.
    return Kind.WRITE if _INSERT.match(sql) and ";" not in sql else _classify(sql, dialect)


def _classify(sql: str, dialect: str) -> Kind:
    bare = " ".join(_OPAQUE[dialect].sub(_blank, sql.lower()).split())
    if "\0" in bare:
        return Kind.LASTING
    kinds = {_kind_of(each.strip(), dialect) for each in bare.rstrip("; ").split(";")}
    if len(kinds) == 1 and not (Kind.HOLD in kinds and ";" in bare.rstrip("; ")):
        return kinds.pop()
    if kinds <= {Kind.SETTING, Kind.READ, Kind.ROLLBACK}:
        return Kind.ROLLBACK if Kind.ROLLBACK in kinds else Kind.READ
    if kinds & {Kind.COMMIT, Kind.ROLLBACK, Kind.HOLD, Kind.LASTING}:
        return Kind.LASTING
    return Kind.WRITE if Kind.WRITE in kinds else Kind.CALL


_remembered = functools.lru_cache(maxsize=512)(_classify)


def _blank(opaque: re.Match[str]) -> str:
    if opaque[0][0] in "-/#":
        return "\0" if _UNCLEAR_COMMENT.match(opaque[0]) else " "
    return '""' if opaque[0][0] in '"`[' else "''"


def _kind_of(statement: str, dialect: str) -> Kind:
    opening = _OPENING.match(statement.lstrip("( "))
    kind = Kind[opening.lastgroup or ""] if opening else Kind.WRITE
    if dialect == "other" and (_VERBS.search(statement) or _CHANGES.search(statement)):
        return Kind.WRITE
    if kind is Kind.READ and _CHANGES.search(statement):
        kind = Kind.WRITE
    may_call = kind in (Kind.READ, Kind.WRITE) or statement.startswith("set ")
    # SQLite's functions are built in, or else Python's, whose writes are watched.
    if not may_call or dialect == "sqlite":
        return kind
    if dialect != "postgresql" and statement.startswith("lock"):
        return Kind.LASTING
    unknown = [name for name in _CALLED.findall(statement) if not _HARMLESS.fullmatch(name)]
    is_alone = len(unknown) == 1 and _LONE_CALL.fullmatch(statement)
    if is_alone and _UNLOCK.fullmatch(unknown[0]):
        return Kind.SETTING
    if any(_SESSION_LOCK.fullmatch(name) for name in unknown):
        return Kind.HOLD if is_alone else Kind.LASTING
    return Kind.CALL if unknown and kind is not Kind.WRITE else kind
