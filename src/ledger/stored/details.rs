//! Details, which are JSON in every version. Since version 2, a path that repeats the one before
//! it is stored empty.

use std::path::PathBuf;
use std::sync::Arc;

use crate::approval::{Details, RequestDetails};

/// Hands `each` every path that usually repeats another, with that other.
fn repeats(details: &mut RequestDetails, each: impl Fn(&mut PathBuf, &PathBuf)) {
    for target in details.targets.iter_mut().chain(&mut details.protect) {
        let mut location = target.location.clone();
        if location.as_os_str().is_empty() {
            location.clone_from(&target.given);
        }
        each(&mut target.real, &location);
        each(&mut target.location, &target.given);
    }
    if let (Some(project), Some(cwd)) = (&mut details.project, &details.cwd) {
        each(project, cwd);
    }
}

pub(in crate::ledger) fn encode(details: &Details, out: &mut Vec<u8>) -> serde_json::Result<()> {
    let mut details = details.clone();
    if let Details::Request(request) = &mut details
        && (request.project.is_some() || !request.targets.is_empty())
    {
        repeats(Arc::make_mut(request), |path, earlier| {
            if path.as_os_str() == earlier.as_os_str() {
                path.clear();
            }
        });
    }
    serde_json::to_writer(out, &details)
}

pub(in crate::ledger) fn decode(json: &[u8]) -> serde_json::Result<Details> {
    let mut details = serde_json::from_slice(json)?;
    if let Details::Request(request) = &mut details {
        repeats(Arc::make_mut(request), |path, earlier| {
            if path.as_os_str().is_empty() {
                path.clone_from(earlier);
            }
        });
    }
    Ok(details)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::approval::{Change, TargetPath};

    #[test]
    fn paths_come_back_whichever_of_them_repeat() {
        let paths = ["/a", "/a/", "/b"];
        for index in 0..27 {
            let [given, location, real] =
                [1, 3, 9].map(|step| PathBuf::from(paths[index / step % 3]));
            let (cwd, project) = (Some(given.clone()), Some(location.clone()));
            let targets =
                vec![TargetPath { given, location, real, change: Change::Write, verb: None }];
            let details = Details::Request(Arc::new(RequestDetails {
                targets,
                cwd,
                project,
                ..RequestDetails::default()
            }));
            let mut json = Vec::new();
            encode(&details, &mut json).unwrap();
            assert_eq!(format!("{:?}", decode(&json).unwrap()), format!("{details:?}"));
        }
    }
}
