//! A thin rate limit service that answers as Limitador's own server does, from the same limits file.

mod counters;

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context as _;
use clap::Parser;
use limitador::counter::Counter;
use limitador::limit::{Context, Limit};
use spillway::fleet::quota::wire::{self, Pair, RateLimitRequest, RateLimitResponse};
use tonic::body::Body;
use tonic::{Request, Response, Status};
use tower::service_fn;

use counters::Counters;

/// Serves Envoy's rate limit protocol from counters in Redis.
#[derive(Parser)]
struct Options {
    /// A list of limits in Limitador's YAML format.
    limits: PathBuf,
    #[arg(long, default_value = "127.0.0.1:8081")]
    listen: SocketAddr,
    #[arg(long, default_value = "redis://127.0.0.1:6379")]
    redis: String,
    /// Leave out the X-RateLimit headers, as Limitador does by default.
    #[arg(long)]
    no_headers: bool,
}

struct Server {
    limits: Vec<Arc<Limit>>,
    counters: Counters,
    options: Options,
}

impl Server {
    async fn start(options: Options) -> anyhow::Result<Self> {
        let path = options.limits.display();
        let text = std::fs::read_to_string(&options.limits)
            .with_context(|| format!("cannot read {path}"))?;
        let limits: Vec<Limit> =
            serde_saphyr::from_str(&text).with_context(|| format!("bad limits in {path}"))?;
        let counters = Counters::connect(&options.redis).await;
        Ok(Self {
            limits: limits.into_iter().map(Arc::new).collect(),
            counters: counters.context("cannot connect to Redis")?,
            options,
        })
    }

    async fn route(&self, request: http::Request<Body>) -> http::Response<Body> {
        if request.uri().path() != format!("/{}/{}", wire::SERVICE, wire::METHOD) {
            return Status::unimplemented("no such method").into_http();
        }
        let method = service_fn(|call: Request<_>| self.should_rate_limit(call.into_inner()));
        let mut grpc = tonic::server::Grpc::new(tonic_prost::ProstCodec::default());
        grpc.unary(method, request).await
    }

    async fn should_rate_limit(
        &self,
        request: RateLimitRequest,
    ) -> Result<Response<RateLimitResponse>, Status> {
        let hits = request.hits_addend.max(1).into();
        let counters = self.counters_for(request)?;
        let checked = self.counters.clone().check_and_update(counters, hits).await;
        let mut result = checked.map_err(|error| Status::unavailable(error.to_string()))?;
        let mut response = RateLimitResponse {
            overall_code: if result.limited {
                wire::OVER_LIMIT
            } else {
                wire::OK
            },
            ..RateLimitResponse::default()
        };
        if !self.options.no_headers {
            let headers = result.response_header().into_iter();
            response.response_headers_to_add = headers
                .map(|(name, value)| Pair::new(name, value))
                .collect();
        }
        Ok(Response::new(response))
    }

    fn counters_for(&self, request: RateLimitRequest) -> Result<Vec<Counter>, Status> {
        let descriptors = request.descriptors.into_iter().map(|descriptor| {
            let entries = descriptor.entries.into_iter();
            HashMap::from_iter(entries.map(|entry| (entry.key, entry.value)))
        });
        let mut context = Context::default();
        context.list_binding("descriptors".into(), descriptors.collect());
        let limits = self.limits.iter();
        limits
            .filter(|limit| limit.namespace().as_ref() == request.domain && limit.applies(&context))
            .filter_map(|limit| Counter::new(Arc::clone(limit), &context).transpose())
            .collect::<Result<_, _>>()
            .map_err(|error| Status::unavailable(error.to_string()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let server: &Server = Box::leak(Box::new(Server::start(Options::parse()).await?));
    let service =
        service_fn(move |request| async move { Ok::<_, Infallible>(server.route(request).await) });
    tonic::transport::Server::builder()
        .serve(server.options.listen, service)
        .await?;
    Ok(())
}
