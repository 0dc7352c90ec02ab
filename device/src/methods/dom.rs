//! Elements, shadow roots, mutations and scripts.

use drover_ops::operations::{
    Call, browser,
    browser::{ElementQuery, KELPIE_MATCHING, Matching},
};
use drover_proto::ErrorCode;
use serde_json::json;

use super::{
    executor::JobMethod,
    page_calls::{call_in, read_with_frames, selector, target},
    subject::Subject,
};
use crate::{
    error::{Error, Result},
    job::{Job, Reply},
    tab::{FrameReader, Purpose, Target},
};

async fn named(job: &Job, query: &ElementQuery) -> Result<Subject> {
    Subject::named(job, &query.selector, query.matching).await
}

impl JobMethod for browser::GetDom {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = match &self.selector {
            Some(selector) => Subject::named(job, selector, self.matching).await?,
            None => Subject::found(job, Target::selector(":root")).await?,
        };
        subject.call(job, call, "readDom").await
    }
}

impl JobMethod for browser::QuerySelector {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let matching = Matching {
            nth: self.element.matching.nth.or(Some(0)),
            ..self.element.matching
        };
        match Subject::named(job, &self.element.selector, matching).await {
            Err(error) if error.is_element_not_found() => Ok(json!({"found": false}).into()),
            subject => subject?.call(job, call, "queryOne").await,
        }
    }
}

impl JobMethod for browser::QuerySelectorAll {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let matching = Matching {
            nth: None,
            partial: self.partial,
            kelpie_matching: call.flag(KELPIE_MATCHING),
        };
        let page = job.frame().await?;
        Ok(page.list(selector(&self.selector, matching)).await?.into())
    }
}

impl JobMethod for browser::GetElementText {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let reader = FrameReader::new("fullDocumentText", "readText");
        named(job, &self.element).await?.read(call, reader).await
    }
}

impl JobMethod for browser::GetAttributes {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = named(job, &self.element).await?;
        subject.call(job, call, "readAttributes").await
    }
}

impl JobMethod for browser::IsElementObscured {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = named(job, &self.element).await?;
        subject.call(job, call, "readKeyboardOverlap").await
    }
}

impl JobMethod for browser::Evaluate {
    async fn execute(&self, job: &Job, _: &Call) -> Result<Reply> {
        let evaluation = job.evaluate(&job.frame().await?, &self.expression).await?;
        Ok(json!(evaluation).into())
    }
}

impl JobMethod for browser::QueryShadowDom {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let matching = Matching {
            kelpie_matching: call.flag(KELPIE_MATCHING),
            ..Matching::default()
        };
        let finding = job
            .frame()
            .await?
            .find(target(&self.host_selector, matching), Purpose::Read)
            .await;
        let host = match finding {
            Err(error) if error.is_element_not_found() => return Ok(json!({"found": false}).into()),
            found => found?.element,
        };
        let reply = call_in(job, call, &host, "queryShadow").await?;
        if reply.value["found"] == false && matches!(host.has_closed_root().await, Ok(true)) {
            return Err(Error::failed(
                ErrorCode::BrowserShadowRootClosed,
                "the element's shadow root is closed; `tap` can still reach into it",
            ));
        }
        Ok(reply)
    }
}

impl JobMethod for browser::GetShadowRoots {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        read_with_frames(
            job,
            call,
            FrameReader::new("hostEntries", "listShadowRoots"),
        )
        .await
    }
}

impl JobMethod for browser::WatchMutations {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = Subject::named_or_body(job, self.selector.as_deref(), self.matching).await?;
        subject.call(job, call, "startWatch").await
    }
}

impl JobMethod for browser::GetMutations {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = Subject::found(job, Target::Watch(&self.watch_id)).await?;
        subject.call(job, call, "readWatch").await
    }
}

impl JobMethod for browser::StopWatching {
    async fn execute(&self, job: &Job, call: &Call) -> Result<Reply> {
        let subject = Subject::found(job, Target::Watch(&self.watch_id)).await?;
        subject.call(job, call, "stopWatch").await
    }
}
