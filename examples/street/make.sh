#!/usr/bin/env bash
# Simulate forty minutes of traffic on map.osm, a made-up junction. It needs SUMO: pip install eclipse-sumo
set -euo pipefail
cd "$(dirname "$0")"
work=$(mktemp -d)
netconvert --osm-files map.osm --output-file "$work/net.xml"
polyconvert --osm-files map.osm --net-file "$work/net.xml" --output-file "$work/poly.xml"
sumo --net-file "$work/net.xml" --route-files routes.xml --end 2400 --seed 1 --no-step-log \
    --fcd-output "$work/fcd.xml" --fcd-output.attributes x,y,angle,type,speed
# SUMO's opening comments name this machine's folders.
sed '/<!--/,/-->/d' "$work/poly.xml" > buildings.poly.xml
sed '/<!--/,/-->/d' "$work/fcd.xml" | gzip -n9 > fcd.xml.gz
