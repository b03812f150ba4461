<routes>
    <vType id="car" vClass="passenger"/>
    <vType id="lorry" vClass="truck" length="12" height="3.8"/>
    <vType id="bus" vClass="bus"/>
    <vTypeDistribution id="mix" vTypes="car lorry bus" probabilities="0.7 0.2 0.1"/>
    <flow id="east" type="mix" from="1" to="2" begin="0" end="2400" probability="0.22" departLane="random" departSpeed="max"/>
    <flow id="west" type="mix" from="-2" to="-1" begin="0" end="2400" probability="0.22" departLane="random" departSpeed="max"/>
    <flow id="out" type="car" from="-3" to="-1" begin="0" end="2400" probability="0.03"/>
    <flow id="in" type="car" from="-2" to="3" begin="0" end="2400" probability="0.03"/>
</routes>
