FROM node:20-bookworm-slim AS build
WORKDIR /opt/upsink
COPY . .
# Nothing can be installed in the image later, so it keeps the optional Hazelcast client.
RUN npm ci && npm pkg delete devDependencies peerDependenciesMeta && npm prune --ignore-scripts

FROM node:20-bookworm-slim
WORKDIR /opt/upsink
COPY --from=build /opt/upsink/package.json ./
COPY --from=build /opt/upsink/node_modules node_modules
COPY --from=build /opt/upsink/dist dist
COPY --from=build /opt/upsink/docs/upsink.schema.json docs/
RUN chmod +x dist/src/cli/main.js && ln -s /opt/upsink/dist/src/cli/main.js /usr/local/bin/upsink \
  && install -d -o node -g node /etc/upsink /var/lib/upsink
USER node
# Every command finds upsink.yaml here.
WORKDIR /etc/upsink
EXPOSE 7878
ENTRYPOINT ["upsink"]
CMD ["run"]
