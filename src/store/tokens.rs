//! The tokens of `tower serve`.

use std::time::Duration;

use rusqlite::{OptionalExtension, Row, params};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Store, from_json, now};
use crate::base::error::{Error, Kind, Result};
use crate::base::text::{one_line, time};
use crate::store::records::handoff::Terms;

const KEPT_LINKS: u32 = 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "snake_case")]
pub enum Holder {
    Owner,
    /// The owner, for as long as the server that printed the link runs.
    Link,
    /// The terms are those of the handoffs that it creates.
    Agent {
        agent: String,
        terms: Box<Terms>,
    },
}

#[derive(Clone, Serialize)]
pub struct Token {
    pub id: String,
    #[serde(flatten)]
    pub holder: Holder,
    pub created: String,
    pub expires: Option<String>,
}

const SELECT: &str =
    "SELECT id, holder, created, expires FROM tokens WHERE coalesce(expires > ?1, 1)";

fn token(row: &Row<'_>) -> rusqlite::Result<Token> {
    let expires = row.get::<_, Option<i64>>(3)?.map(time);
    Ok(Token { id: row.get(0)?, holder: from_json(row, 1)?, created: time(row.get(2)?), expires })
}

impl Store {
    /// Returns its id, and the token itself.
    pub fn add_token(
        &mut self,
        holder: &Holder,
        lasts: Option<Duration>,
    ) -> Result<(String, String)> {
        let [id, first, second] = [(); 3].map(|()| uuid::Uuid::new_v4().simple().to_string());
        let (id, secret) = (&id[..8], format!("tower_{first}{second}"));
        let (hash, expires) =
            (Sha256::digest(&secret).to_vec(), lasts.map(|lasts| now() + lasts.as_millis() as i64));
        self.change(|db, _| {
            db.execute("INSERT INTO tokens VALUES (?, ?, ?, ?, ?)", params![id, hash, now(), expires, serde_json::json!(holder).to_string()])?;
            db.execute(
                "DELETE FROM tokens WHERE id IN
                 (SELECT id FROM tokens WHERE expires IS NOT NULL ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                [KEPT_LINKS],
            )?;
            Ok((id.into(), secret))
        })
    }

    pub fn token(&mut self, secret: &str) -> Result<Option<Token>> {
        self.attempt(|db, _| {
            let mut query = db.prepare_cached(&format!("{SELECT} AND hash = ?2"))?;
            Ok(query.query_row(params![now(), &Sha256::digest(secret)[..]], token).optional()?)
        })
    }

    pub fn tokens(&mut self) -> Result<Vec<Token>> {
        self.attempt(|db, _| {
            let mut query = db.prepare_cached(&format!("{SELECT} ORDER BY rowid"))?;
            Ok(query.query_map([now()], token)?.collect::<Result<_, _>>()?)
        })
    }

    /// The token of that id, or every one of that agent. Returns how many.
    pub fn revoke(&mut self, name: &str) -> Result<usize> {
        let message = format!("no token has the id or the agent `{}`", one_line(name, 80));
        self.attempt(|db, _| {
            match db.execute(
                "DELETE FROM tokens WHERE ?1 IN (id, holder ->> 'agent')",
                [name.trim().to_lowercase()],
            )? {
                0 => Err(Error::new(Kind::NotFound, message, "see `tower token list`").into()),
                count => Ok(count),
            }
        })
    }
}
