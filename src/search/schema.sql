-- A crash may cost the last batch, which is then read again.
PRAGMA synchronous = NORMAL;

-- `id` grows along the history, so the highest is the newest.
CREATE TABLE IF NOT EXISTS episodes (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL UNIQUE,
    kind TEXT NOT NULL,
    task TEXT,
    author TEXT,
    revision TEXT NOT NULL,
    time INTEGER NOT NULL,
    text TEXT NOT NULL
);

-- Text arrives already split, so all that the tokenizer has to do is split at spaces and drop accents.
CREATE VIRTUAL TABLE IF NOT EXISTS tokens USING fts5 (
    body,
    content = '',
    columnsize = 0,
    tokenize = "unicode61 remove_diacritics 2 categories 'L* M* N* P* S* Co'"
);

-- The last commit that was indexed.
CREATE TABLE IF NOT EXISTS mark (id INTEGER PRIMARY KEY, revision TEXT NOT NULL);
