//! A thin rate limit service that answers as Limitador's own server does, from the same limits file.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Context as _;
use clap::Parser;
use limitador::AsyncRateLimiter;
use limitador::limit::{Context, Limit};
use limitador::storage::redis::AsyncRedisStorage;
use spillway::fleet::quota::wire::{self, Pair, RateLimitRequest, RateLimitResponse};
use tonic::body::Body;
use tonic::{Request, Response, Status};
use tower::service_fn;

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
    limiter: AsyncRateLimiter,
    options: Options,
}

impl Server {
    async fn start(options: Options) -> anyhow::Result<Self> {
        let path = options.limits.display();
        let text = std::fs::read_to_string(&options.limits)
            .with_context(|| format!("cannot read {path}"))?;
        let limits: Vec<Limit> =
            serde_saphyr::from_str(&text).with_context(|| format!("bad limits in {path}"))?;
        let storage = AsyncRedisStorage::new(&options.redis).await;
        let storage = storage.context("cannot connect to Redis")?;
        let limiter = AsyncRateLimiter::new_with_storage(Box::new(storage));
        limiter.configure_with(limits).await?;
        Ok(Self { limiter, options })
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
        let descriptors = request.descriptors.into_iter().map(|descriptor| {
            let entries = descriptor.entries.into_iter();
            HashMap::from_iter(entries.map(|entry| (entry.key, entry.value)))
        });
        let mut context = Context::default();
        context.list_binding("descriptors".into(), descriptors.collect());
        let (domain, hits) = (request.domain.into(), request.hits_addend.max(1).into());
        let checked = self
            .limiter
            .check_rate_limited_and_update(&domain, &context, hits);
        let mut result = checked
            .await
            .map_err(|error| Status::unavailable(error.to_string()))?;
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
