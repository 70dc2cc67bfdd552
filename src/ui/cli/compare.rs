//! `tower ask --compare`: one question to several agents at once.

use std::io::IsTerminal;

use super::output::{self, Output};
use crate::base::error::{Error, Kind, Result};
use crate::base::home::Home;
use crate::base::signals::StopSignals;
use crate::client::{self, Asks, Job, Report, Style};

/// Narrower answers go below each other.
const NARROWEST_COLUMN: usize = 28;

/// They can only read, since they share one folder. It fails only if all do.
pub async fn run(home: &Home, agents: &[String], job: Job, output: &mut Output) -> Result<()> {
    let command = job.text().split_whitespace().next().and_then(|word| word.strip_prefix('/'));
    if let Some(command) = command.filter(|command| crate::router::commands::is_the_towers(command))
    {
        let message = format!("/{command} is for the tower, so there are no answers to compare");
        return Err(Error::usage(message, "leave out --compare"));
    }
    let (mut signals, (stopper, stop)) = (StopSignals::new()?, tokio::sync::watch::channel(false));
    let job = Job {
        permissions: job.permissions.for_reading(),
        asks: Asks::Nobody,
        style: Style::Json,
        is_quoted: true,
        ..job
    };
    let ask = async |agent: &String| {
        let (job, mut stop) = (Job { target: Some(agent.clone()), ..job.clone() }, stop.clone());
        let (cwd, timeout) = (job.permissions.folder.clone(), job.timeout);
        let stop = async {
            tokio::select! { error = client::time_out(timeout) => error, _ = stop.changed() => client::cancelled() }
        };
        let turn = async |line| {
            client::alone(home, crate::features::mcp::services(home), &cwd, None, job, line).await
        };
        let mut report = client::oversee(turn, stop, drop, |_, _| async { false }).await;
        if let Some(error) = report.error.as_mut().filter(|own| own.kind == Kind::PermissionDenied)
        {
            error.hint = "--compare only reads; ask one agent for a change".into();
        }
        Report { agent: report.agent.or(Some(agent.clone())), ..report }
    };
    let mut all = std::pin::pin!(futures_util::future::join_all(agents.iter().map(ask)));
    let reports = tokio::select! {
        reports = &mut all => reports,
        () = signals.next() => {
            stopper.send_replace(true);
            all.await
        }
    };
    output.result(&reports, || {
        let answer = |report: &Report| {
            [
                report.text.trim().to_owned(),
                report.error.iter().map(|error| format!("({error})")).collect(),
            ]
            .join("\n")
            .trim()
            .to_owned()
        };
        let fits = crate::ui::transcript::rows::terminal_width() / agents.len() >= NARROWEST_COLUMN;
        match std::io::stdout().is_terminal() && fits {
            true => output::columns(agents, reports.iter().map(answer)),
            false => agents
                .iter()
                .zip(&reports)
                .map(|(agent, report)| format!("## {agent}\n\n{}", answer(report)))
                .collect::<Vec<_>>()
                .join("\n\n"),
        }
    })?;
    reports
        .into_iter()
        .map(|report| report.error)
        .collect::<Option<Vec<_>>>()
        .and_then(|errors| errors.into_iter().next())
        .map_or(Ok(()), Err)
}
