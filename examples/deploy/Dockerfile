# Builds any example. From the root of the repository:
#
#   docker build -f examples/deploy/Dockerfile --build-arg EXAMPLE=service -t IMAGE .
#
# EXAMPLE is a main package under examples/: service, job, publish or function/cmd.

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG EXAMPLE=service
# Cloud Run runs linux/amd64. The image has no zone files, so the datetime
# conversion's time zones are linked in. Large workbooks are unpacked in /tmp.
RUN CGO_ENABLED=0 GOOS=linux GOARCH=amd64 \
    go build -trimpath -tags timetzdata -ldflags='-s -w' -o /image/app "./examples/$EXAMPLE" \
 && install -d -m 1777 /image/tmp \
 && install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt

FROM --platform=linux/amd64 scratch
COPY --from=build /image/ /
USER 65532:65532
ENTRYPOINT ["/app"]
